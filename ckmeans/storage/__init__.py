"""Internal: serialization. A model is encoded as named entries, each an array or a JSON value, in a file or a pickle.

docs/saving.md defines the entries. They are independent of the classes, so that later releases can read them. This
package takes and returns plain values, never an estimator.
"""
