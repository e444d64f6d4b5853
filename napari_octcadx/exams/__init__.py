"""Reading exams: the worklist, the clock face, decisions and the watched folder."""
