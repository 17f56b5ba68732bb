smalt_component(layout SOURCES algebra.cpp conversion.cpp drawing.cpp fragments.cpp layout.cpp shapes.cpp shared_layout.cpp tensor_memory.cpp USES support)
