"""One module or package for each chapter. `docs/exercises.md` says how to add an exercise."""
