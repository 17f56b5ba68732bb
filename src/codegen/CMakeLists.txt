smalt_component(codegen
  SOURCES
    arithmetic.cpp
    casts.cpp
    codegen.cpp
    control.cpp
    emitter.cpp
    global_memory.cpp
    shapes.cpp
    shared_memory.cpp
    synchronization.cpp
    tile_access.cpp
    tma.cpp
    wgmma.cpp
    writer.cpp
  USES ir)
