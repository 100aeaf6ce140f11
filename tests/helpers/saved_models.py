"""Saves and loads models in memory, and gives access to their entries."""

import io
import json
import pickle

import numpy as np

import ckmeans


def write_to_bytes(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def save_and_load(model):
    return ckmeans.load(io.BytesIO(write_to_bytes(model.save)))


def pickle_and_unpickle(model):
    return pickle.loads(pickle.dumps(model))


def read_entries(content):
    """Return the arrays of a saved model and the values of its header in one dict."""
    arrays = dict(np.load(io.BytesIO(content)))
    return json.loads(arrays.pop("header").item()) | arrays


def get_entries(model):
    return read_entries(write_to_bytes(model.save))


def write_entries(entries):
    """The inverse of `read_entries`."""
    arrays = {name: value for name, value in entries.items() if isinstance(value, np.ndarray)}
    header = json.dumps({name: value for name, value in entries.items() if name not in arrays})
    return write_to_bytes(lambda file: np.savez(file, **arrays, header=np.array(header, "S")))


def load_entries(entries):
    return ckmeans.load(io.BytesIO(write_entries(entries)))
