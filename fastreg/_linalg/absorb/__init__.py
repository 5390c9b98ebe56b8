"""Absorbing fixed effects: from level codes to rows that are orthogonal to all their dummies."""
