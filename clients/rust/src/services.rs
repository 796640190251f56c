//! Expands the generated lists of services and operations.

use tonic::GrpcMethod;

use crate::call::{Opening, OperationRequest};
use crate::client::Client;
use crate::proto::{self, OperationOptions, outcome};
use crate::transport::Transport;

macro_rules! stubs {
    ($($accessor:ident: $module:ident::$stub:ident,)*) => {
        /// The generated stubs. They share the client's connection, and cost little to make.
        impl Client {$(
            #[doc = concat!("A [`proto::", stringify!($module), "::", stringify!($stub), "`].")]
            pub fn $accessor(&self) -> proto::$module::$stub<Transport> {
                proto::$module::$stub::new(self.transport()).max_decoding_message_size(usize::MAX)
            }
        )*}
    };
}

macro_rules! streaming {
    ($($service:literal / $method:ident,)*) => {
        pub fn answers_with_a_stream(rpc: &GrpcMethod) -> bool {
            matches!((rpc.service(), rpc.method()), $(($service, stringify!($method)))|*)
        }
    };
}

macro_rules! operations {
    ($($request:ident => $stub:ident.$method:ident -> $variant:ident($output:ident),)*) => {$(
        impl OperationRequest for proto::$request {
            type Output = proto::$output;

            fn options_mut(&mut self) -> &mut OperationOptions {
                self.options.get_or_insert_default()
            }

            fn send(self, client: &Client) -> Opening {
                let mut stub = client.$stub();
                Box::pin(async move { stub.$method(self).await })
            }

            fn output(result: outcome::Result) -> Option<Self::Output> {
                match result {
                    outcome::Result::$variant(output) => Some(output),
                    _ => None,
                }
            }
        }
    )*};
}

include!("generated/glue.rs");
