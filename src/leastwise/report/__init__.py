"""Summaries, tables, plots and the HTML page. Computes no statistics."""
