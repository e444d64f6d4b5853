"""The store's tables for exams: visits, findings, signatures and pathology."""
