"""Data only: no reactivex and no network."""
