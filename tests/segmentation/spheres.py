"""Synthetic volumes of touching spheres, as a fluorescence microscope records them."""

import numpy as np
from scipy.ndimage import gaussian_filter

import tvseg


def make_spheres(seed, shape=(24, 128, 128), anisotropy=3, radius=10, z_blur=2.5, photons=60):
    """Return a uint16 volume and its labels. Most spheres touch or overlap an earlier one.

    `radius`, which varies by 20%, and the axial sigma `z_blur` are in pixel widths. `photons` is
    the mean count inside a sphere, which varies by 30%.
    """
    rng, spacing = np.random.default_rng(seed), np.array([anisotropy, 1, 1])
    extent, centres, radii = spacing * shape, np.empty((0, 3)), np.empty(0)
    while np.sum(4.19 * radii**3) < 0.15 * extent.prod():
        size, centre = radius * rng.uniform(0.8, 1.2), rng.uniform(0, extent)
        if len(radii) and rng.random() < 0.8:
            index, direction = rng.integers(len(radii)), rng.normal(size=3)
            distance = rng.uniform(0.85, 1) * (size + radii[index])
            centre = centres[index] + distance * direction / np.linalg.norm(direction)
        is_inside = (centre > size / 2).all() and (centre < extent - spacing - size / 2).all()
        if is_inside and (np.linalg.norm(centres - centre, axis=1) >= 0.85 * (radii + size)).all():
            centres, radii = np.vstack([centres, centre]), np.append(radii, size)
    labels, nearest = np.zeros(shape, np.int32), np.ones(shape, np.float32)
    for label, (centre, size) in enumerate(zip(centres, radii, strict=True), 1):
        starts, stops = ((centre - size) / spacing).clip(0), (centre + size) / spacing + 1
        box = tuple(slice(*limits) for limits in np.int_([starts, np.minimum(stops, shape)]).T)
        offsets = np.moveaxis(np.mgrid[box], 0, -1) * spacing - centre
        distances = np.linalg.norm(offsets, axis=-1) / size
        labels[box][distances < nearest[box]] = label
        nearest[box] = np.minimum(nearest[box], distances)
    brightness = np.append(0, rng.uniform(0.7, 1.3, len(radii))).astype(np.float32)
    blurred = gaussian_filter(brightness[labels], (z_blur / anisotropy, 1, 1))
    return (100 + rng.poisson(photons * (blurred + 0.15))).astype(np.uint16), labels


def compute_f1(labels, truth):
    """Return the F1 score of the instances at an IoU of 0.5."""
    labels, truth = (volume.reshape(-1, volume.shape[-1]) for volume in (labels, truth))
    return tvseg.score(labels, truth, boundaries=False, components=False)["instance_f1"]


HELD_OUT_CASES = [
    *[(2, 6, 1.5, 60), (2.5, 14, 3, 30), (3, 9, 2, 15), (3.5, 11, 3.5, 100)],
    *[(4, 10, 3, 40), (5, 15, 5, 60), (6, 12, 3, 60), (3, 20, 4, 20)],
]
"""(anisotropy, radius, z_blur, photons). No parameter was chosen on these volumes."""

if __name__ == "__main__":
    for seed, (anisotropy, radius, *optics) in enumerate(HELD_OUT_CASES, 2000):
        shape = int(7 * radius / anisotropy), 12 * radius, 12 * radius
        volume, truth = make_spheres(seed, shape, anisotropy, radius, *optics)
        labels = tvseg.segment(volume, "instances", stack="volume", anisotropy=anisotropy)
        print(f"{truth.max()} spheres of radius {radius}: F1 {compute_f1(labels, truth):.3f}")
