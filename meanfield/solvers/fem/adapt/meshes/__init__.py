"""The meshes that there are to try: the user's, graded boxes, and fans."""
