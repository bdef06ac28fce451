"""The stored names of what a table model keeps in order to be inspected."""

from nearnet.storage.schema.kind import Kind

KINDS = (
    Kind(
        "Profile",
        "tabular.inspection.profile.Profile",
        "rows units histograms text_features novelty predictions true_scores",
    ),
    Kind("Histogram", "tabular.inspection.histograms.Histogram", "knots shares"),
    Kind("Novelty", "tabular.inspection.novelty.Novelty", "columns features mixture held_out"),
    Kind("Mixture", "tabular.inspection.mixture.Mixture", "means axes gains scale"),
)
