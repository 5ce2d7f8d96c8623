"""One offline HTML file with interactive figures."""
