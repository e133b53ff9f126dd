"""The HTTP routes, one module for each resource. Each module has a `create_router` function.

To add a route, add a handler to `create_router` in its resource's module. To add a resource, create a module here and
list its router in `forewarn.server.app.create_app`. Add any new msgspec body type to `_BODY_TYPES` there.
"""
