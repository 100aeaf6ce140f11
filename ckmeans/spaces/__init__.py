"""Internal: spaces. A space maps rows to points, and defines the distance, the center update and the loss scale.

Three representations of a row or a center occur throughout the package:

- A *table* holds the user's values and level codes.
- *Values* are float64 rows as the core reads them: the scaled numeric columns, then one level index for each
  categorical column.
- *Points* are coordinates in the space. They differ from values only if there are categorical columns.
"""
