"""A case's inputs as data: dtypes, strides and storages, and the source that makes them."""
