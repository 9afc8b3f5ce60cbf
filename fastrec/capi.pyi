# This module has no Python API. capi.pxd declares its Cython functions.
