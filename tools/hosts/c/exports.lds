{
  global: oarlock_*;
  local: *;
};
