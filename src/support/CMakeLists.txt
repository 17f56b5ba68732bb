smalt_component(support SOURCES catalogue.cpp dtype.cpp error.cpp files.cpp float_format.cpp launch_shape.cpp target.cpp tensor_map.cpp)
