"""Views of a result: JSON, CSV, HTML and terminal text, and the output directory."""
