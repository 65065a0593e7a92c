"""Bivariate REML: the genetic and residual correlation of two traits."""
