"""Results as files, tables, a report and a console."""
