#ifndef OARLOCK_FRAMEWORK_RUNTIME_OBJECT_POOL_H_
#define OARLOCK_FRAMEWORK_RUNTIME_OBJECT_POOL_H_

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace oarlock::internal {

// Lends objects to runs. It holds as many as there have been runs at once, however many threads
// have come and gone.
template <class T>
class ObjectPool {
 public:
  class Lease {
   public:
    explicit Lease(ObjectPool& pool) : pool_(pool) {
      const std::scoped_lock lock(pool.mutex_);
      if (pool.idle_.empty()) {
        // The destructor must not throw, so the room to return the object is reserved now.
        pool.idle_.reserve(++pool.count_);
        item_ = std::make_unique<T>();
      } else {
        item_ = std::move(pool.idle_.back());
        pool.idle_.pop_back();
      }
    }
    ~Lease() {
      const std::scoped_lock lock(pool_.mutex_);
      pool_.idle_.push_back(std::move(item_));
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    T& operator*() const { return *item_; }
    T* operator->() const { return item_.get(); }

   private:
    ObjectPool& pool_;
    std::unique_ptr<T> item_;
  };

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
  size_t count_ = 0;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_OBJECT_POOL_H_
