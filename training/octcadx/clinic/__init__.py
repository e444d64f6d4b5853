"""A doctor's day: exams, her decisions, reports and pathology."""
