"""A doctor's work: the watched folder, the worklist, exams, decisions, reports and pathology."""
