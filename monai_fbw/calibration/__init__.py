"""Scan areas, rulers and the simulation watermark, from pixel arrays. No file access."""
