"""Joins the stages and maps names to finders."""
