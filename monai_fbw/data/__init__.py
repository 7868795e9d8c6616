"""File discovery, exam grouping, annotations and corrections."""
