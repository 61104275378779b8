"""Algorithm 1 of Vega et al. (2019) as written: sparse matrices, one stain at a time, float64."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg


def differences(length):
    matrix = sparse.diags([-1.0, 1.0], [0, 1], (length, length)).tolil()
    matrix[-1] = 0
    return matrix


def deconvolve(rgb, reference, alpha, beta, gamma, iterations):
    height, width = rgb.shape[:2]
    count, stains = height * width, range(len(reference))
    y = -np.log10(np.maximum(rgb.reshape(-1, 3), 1) / 255)
    across = sparse.kron(sparse.eye(height), differences(width)).tocsr()
    down = sparse.kron(differences(height), sparse.eye(width)).tocsr()
    spectrum = np.add.outer(*(2 - 2 * np.cos(2 * np.pi * np.fft.fftfreq(n)) for n in rgb.shape[:2]))
    m, c = reference.copy(), (y @ np.linalg.pinv(reference)).T.copy()
    trace_c, trace_m, trace_u = np.zeros((3, len(reference)))

    def others_removed(s):  # eq. 18
        return y - c.T @ m + np.outer(c[s], m[s])

    for _ in range(iterations):
        u = [(across @ c[s]) ** 2 + (down @ c[s]) ** 2 + max(trace_u[s], 1e-8) for s in stains]
        for s, e in [(s, others_removed(s)) for s in stains]:  # eqs. 26–29
            precision = beta * (c[s] @ c[s] + trace_c[s]) + gamma
            mean = (beta * c[s] @ e + gamma * reference[s]) / precision
            m[s], trace_m[s] = mean / np.linalg.norm(mean), 3 / precision / (mean @ mean)
        for s in stains:  # eqs. 21, 22 and 34–36
            w, data = sparse.diags(u[s] ** -0.5), beta * (1 + trace_m[s])
            prior = across.T @ w @ across + down.T @ w @ down
            matrix = data * sparse.eye(count) + alpha[s] * prior
            c[s], _ = cg(matrix, beta * others_removed(s) @ m[s], c[s], rtol=1e-9)
            b = data + alpha[s] * np.mean(u[s] ** -0.5) * spectrum
            trace_c[s], trace_u[s] = np.sum(1 / b), np.mean(spectrum / b)
    return c.reshape(-1, height, width), m
