"""Reads and writes CSV files and workbooks, with synonyms for columns and classes."""
