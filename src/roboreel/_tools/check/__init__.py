"""`roboreel check`: everything that is wrong with a dataset, and a report to look at."""
