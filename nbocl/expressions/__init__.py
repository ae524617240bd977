"""The expression compiler: text to a graph, its derivatives, and its values by numpy or in OpenCL C.

It knows no physics and imports no OpenCL. Not public.
"""
