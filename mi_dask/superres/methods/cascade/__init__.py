"""The cascade: layers of anchored regression.

It follows A+ (Timofte, De Smet and Van Gool 2014), and the cascade and self-ensemble of Timofte,
Rothe and Van Gool (2016).
"""
