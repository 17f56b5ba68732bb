smalt_component(layout SOURCES fragments.cpp layout.cpp shared_layout.cpp USES support)
