"""Showing a result: terminal, exports and the HTML report."""
