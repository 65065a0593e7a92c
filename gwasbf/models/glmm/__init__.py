"""The logistic mixed model, exact and iterative. docs/methods/case-control.md derives it."""
