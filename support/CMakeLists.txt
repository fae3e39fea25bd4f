hlod_library(support deps_absl OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})
