"""Generated data for the speed benchmarks."""

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfTransformer


def gaussian(n_rows, n_features, *, n_classes=2, seed=0):
    """Gaussian features and logistic labels. The weights have norm 3 and ignore ``seed``."""
    weights = np.random.default_rng(2**32).normal(size=(n_features, n_classes))
    weights *= 3 / np.linalg.norm(weights, axis=0)
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    if n_classes == 2:
        return X, (rng.random(n_rows) < expit(X @ weights[:, 0])).astype(int)
    return X, (X @ weights + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


def text(n_rows, n_words, *, length=50):
    """Tf-idf of documents whose words follow Zipf's law, with imbalanced logistic labels."""
    rng = np.random.default_rng(0)
    words = (n_words ** rng.random(n_rows * length)).astype(np.int32) - 1
    starts = np.arange(0, len(words) + 1, length, dtype=np.int32)
    counts = sparse.csr_array((np.ones(len(words)), words, starts), shape=(n_rows, n_words))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    scores = X @ rng.normal(size=n_words)
    scores = 3 * (scores - scores.mean()) / scores.std() - 1
    return X, (rng.random(n_rows) < expit(scores)).astype(int)
