"""Reading and writing CSV files and workbooks, with synonyms for columns and classes."""
