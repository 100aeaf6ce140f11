# Marks the directory as a package for cimport.
