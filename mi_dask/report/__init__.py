"""A run's results, as report.json and as the page report.html."""
