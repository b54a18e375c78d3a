"""Pictures of a fitted model. Importing a module of this package imports Matplotlib."""
