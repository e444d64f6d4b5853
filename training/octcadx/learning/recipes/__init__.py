"""Recipes, which hold a run's hyperparameters, and the rules that choose and adjust them."""
