"""What people would otherwise run."""

import numpy as np
from scipy import ndimage
from skimage import color, feature, filters, segmentation
from sklearn.ensemble import RandomForestClassifier

PIXELS_A_FIELD = 5000


def recipe(rgb):
    """Untrained maps with scikit-image: stains, structures and entropy."""
    stains = color.rgb2hed(rgb)
    structures = segmentation.felzenszwalb(rgb, 100, 0.8, 200)
    levels = (255 * stains[..., 0] / stains[..., 0].max()).astype(np.uint8)
    return stains, structures, filters.rank.entropy(levels, np.ones((15, 15), bool))


def hematoxylin_threshold(rgb):
    blurred = ndimage.gaussian_filter(color.rgb2hed(rgb)[..., 0], 8)
    return blurred > filters.threshold_otsu(blurred)


def forest_features(rgb):
    return feature.multiscale_basic_features(rgb, sigma_min=1, sigma_max=16, channel_axis=-1)


def fit_forest(features, targets, trees=50):
    forest = RandomForestClassifier(
        trees, max_depth=10, class_weight="balanced", n_jobs=-1, random_state=0
    )
    return forest.fit(features, targets)


def train_forest(images, masks, ignored=2):
    """A random forest on scikit-image's features, which is how ilastik classifies pixels."""
    rng, features, targets = np.random.default_rng(0), [], []
    for rgb, mask in zip(images, masks, strict=True):
        if (mask == ignored).all():
            continue
        chosen = rng.choice(np.flatnonzero(mask != ignored), PIXELS_A_FIELD)
        features.append(forest_features(rgb).reshape(mask.size, -1)[chosen])
        targets.append(mask.ravel()[chosen])
    return fit_forest(np.concatenate(features), np.concatenate(targets))


def predict_forest(forest, features):
    return forest_classes(forest, features) > 0


def forest_classes(forest, features):
    return forest.predict(features.reshape(-1, features.shape[-1])).reshape(features.shape[:2])
