#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace stretto::data {

/// Read-only bytes, and whatever keeps them valid.
struct SharedBytes {
  std::string_view bytes{};
  std::shared_ptr<const void> owner{};
};

inline int64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// An open file, for what File cannot do: locking and mapping. Failures name it.
class Descriptor {
 public:
  enum class Lock : uint8_t { shared, exclusive };

  /// With the flags of open(2). Nothing, if there is no such file.
  static std::optional<Descriptor> open(const std::filesystem::path& path, int flags);
  /// For reading and writing. It is created if need be, with its directories.
  static Descriptor create(const std::filesystem::path& path);

  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  /// Fails if it is taken, or if the file has lost its name meanwhile. The lock lasts as long as
  /// this or any mapping of it, and ends with the process however that ends.
  bool try_lock(Lock kind) const;
  struct stat status() const;
  /// The file must not be shortened while the result lives.
  SharedBytes map() const;

  void resize(int64_t bytes) const;
  /// As `resize`, and it takes the space on the disk now, where the file system can.
  void allocate(int64_t bytes) const;
  /// Fewer bytes, where the file ends.
  std::string read_at(int64_t offset, int64_t bytes) const;
  void write_at(int64_t offset, std::string_view bytes) const;
  void sync() const;
  void rename(const std::filesystem::path& path);
  /// Sets the time of the last access, if it may.
  void touch() const;

 private:
  Descriptor(std::filesystem::path path, int number) : path_(std::move(path)), number_(number) {}
  void check(bool succeeded, std::string_view action) const;

  std::filesystem::path path_;
  int number_;
};

}  // namespace stretto::data
