"""The stored names of the perceptrons and of `nn.Model`."""

from nearnet.storage.schema.kind import Kind

KINDS = (
    Kind(
        "MLPClassifier",
        "storage.saved_networks.SavedMLPClassifier",
        "parameters fitted solver",
        stands_for="nearnet.MLPClassifier",
    ),
    Kind(
        "MLPRegressor",
        "storage.saved_networks.SavedMLPRegressor",
        "parameters fitted solver",
        stands_for="nearnet.MLPRegressor",
    ),
    Kind(
        "Model",
        "storage.saved_networks.SavedModel",
        "layers loss optimizer schedule steps random dtype",
        stands_for="nearnet.nn.Model",
    ),
    Kind("Part", "storage.saved_networks.Part", "name arguments weights"),
    Kind("Weights", "storage.saved_networks.Weights", "value memory lr_factor decay_factor"),
)
