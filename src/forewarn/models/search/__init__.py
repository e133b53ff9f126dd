"""Hyperparameter search: run trials on folds of the training rows within a budget, and combine the best.

`scheduler.run_search` is the entry point. It takes a `problem.SearchProblem` and returns a `records.SearchResult`.
"""
