;; Writes entries into the shared data of its vm_id: those in its config, and those in each request's body.
;; An entry is the sizes of its name and value, as little-endian u32, and then both.
(module
  (import "env" "proxy_get_buffer_bytes" (func $read (param i32 i32 i32 i32 i32) (result i32)))
  (import "env" "proxy_set_shared_data" (func $store (param i32 i32 i32 i32 i32) (result i32)))
  (memory (export "memory") 17)
  (func (export "proxy_abi_version_0_2_0"))
  (func (export "malloc") (param i32) (result i32) (i32.const 16))
  (func (export "proxy_on_context_create") (param i32 i32))
  (func $store_all (param $buffer i32) (param $size i32)
    (local $at i32) (local $name i32) (local $value i32)
    (drop (call $read (local.get $buffer) (i32.const 0) (local.get $size) (i32.const 8) (i32.const 12)))
    (loop $next
      (if (i32.lt_u (local.get $at) (local.get $size))
        (then
          (local.set $name (i32.load offset=16 (local.get $at)))
          (local.set $value (i32.load offset=20 (local.get $at)))
          (drop (call $store
            (i32.add (local.get $at) (i32.const 24)) (local.get $name)
            (i32.add (i32.add (local.get $at) (i32.const 24)) (local.get $name)) (local.get $value)
            (i32.const 0)))
          (local.set $at (i32.add (i32.add (local.get $at) (i32.const 8)) (i32.add (local.get $name) (local.get $value))))
          (br $next)))))
  (func (export "proxy_on_configure") (param i32) (param $size i32) (result i32)
    (call $store_all (i32.const 7) (local.get $size))
    (i32.const 1))
  ;; The request is held until its body is whole.
  (func (export "proxy_on_request_headers") (param i32 i32 i32) (result i32) (i32.const 1))
  (func (export "proxy_on_request_body") (param i32) (param $size i32) (param $is_whole i32) (result i32)
    (if (local.get $is_whole) (then (call $store_all (i32.const 0) (local.get $size))))
    (i32.eqz (local.get $is_whole))))
