stretto_module(io
  USES core
  LINKS
    Threads::Threads LibArchive::LibArchive ZLIB::ZLIB OpenSSL::Crypto nlohmann_json::nlohmann_json
    stretto_deps::inih stretto_deps::pugixml stretto_deps::zstd ${CMAKE_DL_LIBS}
  SOURCES
    archives.cpp compression.cpp descriptor.cpp digests.cpp directory_lock.cpp free_space.cpp
    hub.cpp ini.cpp spill_file.cpp uri.cpp
    identity/aws.cpp identity/aws_machine.cpp identity/aws_profiles.cpp identity/google.cpp
    identity/identity.cpp identity/services.cpp
    stores/azure.cpp stores/azure_address.cpp stores/bucket_settings.cpp stores/known_hosts.cpp
    stores/local.cpp stores/object_store.cpp stores/s3.cpp stores/session.cpp stores/sftp.cpp
    stores/signature.cpp stores/web.cpp)
target_include_directories(stretto_io SYSTEM PRIVATE ${STRETTO_XXHASH_INCLUDE_DIR})

if(STRETTO_HAS_CURL)
  target_sources(stretto_io PRIVATE src/download.cpp src/curl.cpp src/http.cpp)
  target_include_directories(stretto_io SYSTEM PRIVATE ${CURL_INCLUDE_DIRS})
  set_property(SOURCE src/curl.cpp PROPERTY COMPILE_DEFINITIONS
    STRETTO_CURL_LIBRARY_DIR="${STRETTO_CURL_LIBRARY_DIR}")
else()
  target_sources(stretto_io PRIVATE src/without_curl.cpp)
endif()
