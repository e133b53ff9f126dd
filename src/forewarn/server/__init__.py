"""The model server and its web page.

`supervisor` starts the worker processes, and `app` assembles the application that each one serves. To add an HTTP
route, see `routes`.
"""
