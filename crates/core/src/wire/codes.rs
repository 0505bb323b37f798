//! The numbers on the wire. `npm/driver/wire.ts` has the same tables.

pub mod ask {
    pub const STEP: u32 = 0;
    /// Events that did not fit beside the step that follows.
    pub const PREPEND: u32 = 1;
    /// Commands that did not fit in the last reply.
    pub const CONTINUE: u32 = 2;
    pub const FREE: u32 = 3;
    pub const STATS: u32 = 4;
    pub const CLASSIFY: u32 = 5;
    pub const DIGEST: u32 = 6;
    pub const HEARTBEAT: u32 = 7;
    pub const REVIEW: u32 = 8;
    pub const IS_BLANK: u32 = 9;
}

pub mod tell {
    pub const SUBMIT: u32 = 0;
    pub const SUCCEEDED: u32 = 1;
    pub const ORDER: u32 = 2;
    pub const ANSWERED: u32 = 3;
    pub const GLIMPSED: u32 = 4;
    pub const RELEASE: u32 = 5;
    pub const WITHDRAW: u32 = 6;
    pub const ABORT: u32 = 7;
    pub const DROP: u32 = 8;
    pub const USAGE: u32 = 9;
    pub const PROGRESS: u32 = 10;
    pub const FULL: u32 = 11;
    pub const CONFIGURE: u32 = 12;
    pub const SET_PAUSED: u32 = 13;
    pub const OPEN_BATCH: u32 = 14;
    pub const DRAINED: u32 = 15;
    pub const RENEW: u32 = 16;
    pub const END_LEASE: u32 = 17;
    pub const STARTED: u32 = 18;
    pub const PASSED: u32 = 19;
    pub const JOIN: u32 = 32;
    pub const GRANT: u32 = 33;
    pub const HOLD: u32 = 34;
    pub const REPLIED: u32 = 35;
    pub const STORE_FAILED: u32 = 36;
}

pub mod command {
    pub const START: u32 = 0;
    pub const DONE: u32 = 1;
    pub const EXPIRE: u32 = 2;
    pub const JUDGED: u32 = 3;
    pub const RETRY: u32 = 4;
    pub const FINISH: u32 = 5;
    pub const FORGET: u32 = 6;
    pub const LOOKAHEAD: u32 = 7;
    pub const LAPSED: u32 = 8;
    pub const PAUSED: u32 = 9;
    pub const PACED: u32 = 10;
    pub const UNREAD_BODY: u32 = 11;
    pub const OVERRULED: u32 = 12;
}

pub mod message {
    pub const CLAIM: u32 = 32;
    pub const HOLD: u32 = 33;
    pub const SEND: u32 = 34;
    pub const UNREACHABLE: u32 = 35;
    pub const WAKE: u32 = 36;
}

pub mod fault {
    pub const CANCELLED: u32 = 0;
    pub const TOTAL_TIMEOUT: u32 = 1;
    pub const QUOTA: u32 = 2;
    pub const WAIT_TOO_LONG: u32 = 3;
    pub const STALLED: u32 = 4;
    pub const QUEUE_FULL: u32 = 5;
    pub const TOO_LARGE: u32 = 6;
    pub const STORE_UNAVAILABLE: u32 = 7;
}
