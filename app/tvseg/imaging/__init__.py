"""From files and arrays to the planar images that smoothers and methods take, in one pass.

detect format, decode   readers/
orient                  orientation.py
convert colour          colour.py, icc.py
select bands            bands.py
mask                    validity.py, masks.py
normalise               scaling.py, standard_ranges.py, joint_scaling.py, normalisation.py

`uploads.decode_uploads` and `conversion.convert_raster` call these steps in order.
"""
