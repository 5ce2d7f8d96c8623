"""Charts as plain data, which matplotlib draws for a paper and plotly.js for a page."""
