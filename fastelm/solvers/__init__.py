"""Output weights from H and the targets. The objective throughout is

minimise  Σ wᵢ ‖hᵢ·coef + intercept − yᵢ‖²  +  alpha ‖coef‖²
"""
